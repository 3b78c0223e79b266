"""Warnings that stay with an image."""

from typing import Self

NOT_PEELED = "not_peeled"  # some frames of an `auto` or `peel` run are not peel's
MAY_INVENT = "may_invent"  # the code of every flag that casts doubt on a trained network's image


class Flag(str):
    """A short sentence for the operator. Code that reacts to a flag tests its `code`, never its wording."""

    code: str

    def __new__(cls, code: str, text: str) -> Self:
        flag = super().__new__(cls, text)
        flag.code = code
        return flag

    def __reduce__(self) -> tuple[type[Self], tuple[str, str]]:
        return type(self), (self.code, str(self))

"""What the operator sees under `auto`, and how the keys for ZS-A2A behave there."""

import numpy as np


async def test_auto_ends_on_peel_and_the_subset_keys_run_zs_a2a(lab):
    lab.client.set_defaults({"method": "auto", "metrics.self_check": 0})
    async with lab.viewer((160, 48)) as user:
        model = user.model
        await user.until(lambda: model.settings.method == "auto")
        lab.write_scan("sparse.h5", size=128)
        await user.select("sparse.h5")

        async def image_after(*keys):
            runs = len(model.runs) + bool(keys)
            await user.press(*keys)
            await user.finished(runs)
            return user.main.second[0].image.content.picture.values

        peeled = await image_after()
        await user.sees("Cleaned Peel", "auto: peel", "better than direct", "consistency", "held-out", "r zs-a2a")
        usual, smaller = await image_after("r"), await image_after(*"[[[[[r")
        assert [run.method for run in model.runs] == ["auto", "zs-a2a", "zs-a2a"]
        assert not np.allclose(peeled, usual) and not np.allclose(usual, smaller)

        await user.press("m", "home", "enter")
        await user.sees("r auto")
        assert np.allclose(await image_after("r"), peeled) and model.run.method == "auto"

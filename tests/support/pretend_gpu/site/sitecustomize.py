"""Python imports this at start-up in every process that has `PretendMachine.environment`."""

from tests.support.pretend_gpu.machine import enter

enter()

"""Python imports this at start-up in every process that has `PretendMachine.environment`."""

import sys

from tests.support.pretend_gpu.machine import InstallAfterTorch

sys.meta_path.insert(0, InstallAfterTorch())

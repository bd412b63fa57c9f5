import pytest

from stridewise.backends.cpu.device import CPU
from stridewise.plans.launches import KernelSpec
from stridewise.transforms.user_kernels.primitive import UserKernel
from tests.kernels.conftest import guard_bytes  # noqa: F401


@pytest.fixture
def gpu_schedule(monkeypatch):
    """Plan as for a GPU, and run on the CPU. Calls are cached, so use new kernels."""
    plan_as_usual, target = UserKernel.plan, CPU.target._replace(group_size=256)

    def plan_for_gpu(self, plan, *operands):
        plan.target = target
        plan_as_usual(self, plan, *operands)

    monkeypatch.setattr(UserKernel, "plan", plan_for_gpu)


@pytest.fixture(params=["cpu", "gpu"])
def schedule(request):
    """Run the test with each schedule."""
    if request.param == "gpu":
        request.getfixturevalue("gpu_schedule")


@pytest.fixture
def built(monkeypatch):
    """The IR of each user's kernel that is generated during the test."""
    builders, build = [], KernelSpec.build

    def keep(spec, target):
        k = build(spec, target)
        builders.extend([k] * (k.name == "user_kernel"))
        return k

    monkeypatch.setattr(KernelSpec, "build", keep)
    return builders

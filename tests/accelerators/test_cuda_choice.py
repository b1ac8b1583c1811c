"""Every recipe against a table of cards and drivers: a request is planned, or its advice works as typed."""

import re
from itertools import product

import pytest

from sourcekiln import UsageError
from sourcekiln.accelerators.cuda import advice, toolkit_specs
from sourcekiln.accelerators.cuda.driver import Card, CudaDriver, cuda_driver
from sourcekiln.accelerators.cuda.toolkits import shipped_toolkits
from sourcekiln.model.machine import Machine
from sourcekiln.planning.resolve import resolve
from sourcekiln.planning.session import Session
from sourcekiln.toolchain import packages

CARDS = [35, 52, 61, 75, 86, 90, 100, 110, 120, 121, 130]
DRIVERS = [(11, 8), (12, 2), (12, 8), (13, 0)]
REQUESTS = [
    *(
        (f"{recipe}-{backend}", None)
        for recipe in ("opencv", "caffe", "libtorch", "eddl")
        for backend in ("cuda", "cudnn")
    ),
    ("libgpuarray-cuda", None),
    *(("opencv-cuda", version) for version in ("4.9", "4.12", "4.13", "5.1")),
    ("libtorch-cuda", "2.13.0"),
]


class MachineWith(Machine):
    def __init__(self, driver=None, capability=90):
        super().__init__("linux-64")
        self.driver = driver and CudaDriver(driver, (Card("X", capability),))

    def probe(self, look):
        return self.driver if look is cuda_driver else None


@pytest.fixture
def session(tmp_path):
    (tmp_path / "kiln.toml").write_text(
        '[recipes.app]\nsource = { path = "." }\ndepends = ["libtorch"]\nbackends = { cuda = {} }\n'
    )
    return Session(tmp_path, {})


def resolved(session, machine, target, **given):
    given = {name: value for name, value in given.items() if value}
    return resolve(session, session.registry.target(target), given, machine)


def follow(session, machine, target, given):
    """Flags must work at once. Another target may have advice of its own."""
    try:
        return resolved(session, machine, target, **given)
    except UsageError as error:
        remedy = error.remedy
    if flags := re.search(r"pass((?: --cuda(?:-arch)? [\w.,+-]+)+)", remedy):
        typed = {name.replace("-", "_"): value for name, value in re.findall(r"--(\S+) (\S+)", flags[1])}
        return resolved(session, machine, target, **(given | typed))
    other = re.search(r"build (\w+-\w+)", remedy)
    assert other, (target, given, machine.driver, remedy)
    return follow(session, machine, other[1], given)


@pytest.mark.parametrize(("target", "version"), REQUESTS)
def test_a_request_is_planned_or_its_advice_works(session, target, version):
    for card, driver, toolkit in product(CARDS, DRIVERS, (None, "12.4", "13.0")):
        wanted = follow(session, MachineWith(driver, card), target, {"version": version, "cuda": toolkit})
        if cuda := wanted.variant.cuda:
            built = cuda.architectures
            assert card in built.native or min(built.ptx) < card


@pytest.mark.parametrize(
    ("target", "given", "driver", "toolkit"),
    [
        ("libtorch-cuda", {}, (13, 0), "12.6"),
        ("libtorch-cuda", {"version": "2.13.0"}, (13, 0), "13.0"),
        ("libtorch-cuda", {"version": "2.13.0"}, None, "12.9"),
        ("app-cuda", {}, (13, 0), "12.6"),
        ("opencv-cuda", {}, (13, 0), "13.0"),
        ("opencv-cuda", {"version": "4.12"}, (13, 0), "12.9"),
        ("opencv-cuda", {"version": "4.9"}, (13, 0), "12.2"),
        ("opencv-cuda", {}, (12, 6), "12.9"),
        ("opencv-cuda", {"cuda_arch": "7.5+PTX"}, (12, 6), "12.6"),
        ("opencv-cuda", {"cuda": "13.7"}, None, "13.7"),
        ("caffe-cudnn", {}, (13, 0), "12.9"),
        ("libgpuarray-cuda", {}, (12, 4), "12.4"),
    ],
)
def test_the_toolkit_for_an_h100(session, target, given, driver, toolkit):
    stack = resolved(session, MachineWith(driver), target, **given).stack()
    assert {each.variant.cuda.toolkit for each in stack} == {toolkit}


@pytest.mark.parametrize(
    ("target", "given", "message", "remedy"),
    [
        ("libtorch-cuda", {"cuda_arch": "RTX 5090"}, "older than CUDA", "--cuda-arch 9.0+PTX"),
        ("libtorch-cuda", {"defines": {"USE_XNNPACK": True}}, "needs the submodule", "origin=github"),
        ("caffe-cudnn", {"cuda_arch": "12.0"}, "cuDNN 8, which ends at", "build caffe-cuda"),
        ("opencv-cuda", {"cuda_arch": "3.5 6.1"}, "builds for 5.0 to 12.1", "pass --cuda-arch 6.1"),
        ("opencv-cuda", {"cuda_arch": "100f", "cuda": "12.8"}, "without the letter f", "pass --cuda 12.9"),
        ("opencv-cuda", {"cuda": "12.7"}, "12.6, 12.8", "pass --cuda 12.9"),
    ],
)
def test_refusals(session, target, given, message, remedy):
    with pytest.raises(UsageError, match=message) as refused:
        resolved(session, MachineWith(), target, **given)
    assert remedy in refused.value.render()


def test_a_driver_older_than_nvrtc_and_a_card_newer_than_cudnn_8_are_warned_of(session):
    machine = MachineWith((12, 4), 100)
    wanted = resolved(session, machine, "libgpuarray-cuda", cuda="12.9")
    driver, _ = advice.card_and_driver(wanted.variant.cuda, wanted.build, machine.driver)
    assert driver.status == "warning" and "NVRTC" in driver.detail
    cuda = resolved(session, machine, "caffe-cudnn", cuda_arch="9.0+PTX").variant.cuda
    assert "does not run on 10.0" in advice.beyond_cudnn_8(cuda, machine.driver).detail
    assert advice.beyond_cudnn_8(cuda, None) is None


def test_the_shipped_toolkits_agree_on_all_but_cuda(session):
    """Or a new toolkit would change the compiler of the builds without CUDA."""
    for folder in (packages.BASE_LOCKS, session.registry.recipe("opencv").locks):
        pools = [
            packages.shipped_pool("linux-64", toolkit_specs("linux-64", name), [folder]) for name in shipped_toolkits()
        ]
        plain = [spec for spec in pools[0].specs if not re.match("cuda|libcu|cudnn|libnpp", spec)]
        assert len({packages.closure(pool, plain) for pool in pools}) == 1

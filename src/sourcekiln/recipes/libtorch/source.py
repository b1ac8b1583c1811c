"""Where PyTorch's source comes from: Debian's packages, put together, or upstream's release archives."""

from sourcekiln import Debian, Git, KilnError, Part, PyPI, StepContext, Url, Variant
from sourcekiln.recipes.switches import chosen

ASSEMBLED = "2.6.0"
CPUINFO = "third_party/cpuinfo-binary"
IDEEP = "third_party/ideep"
_UPSTREAM = "https://github.com/pytorch/pytorch"
_RELEASES = {
    "2.6.0": "3005690eb7b083c443a38c7657938af63902f524ad87a6c83f1aca38c77e3b57",
    "2.13.0": "66614a19060f69cfd63cd0295f65a1241bd15df2fa65c60ae51066c11c2ce812",
    "2.14.1": "d0ebad9ca4219959b29b7ad9ab6469fe49a3d668f8b5a62dd115f02f3a914447",
}
_DEBIAN = {
    "pytorch": ("2.6.0+dfsg-7", "099a9601bc40d67656e75735c44abedb0fbe92d08817852ab7472eebb7e6ddff"),
    "onnx": ("1.17.0-3", "8d5e983c36037003615e5a02d36b18fc286541bf52de1a78f6cf9f32005a820e"),
    "fmtlib": ("10.1.1+ds1-4", "7000f214d2628f04174822f8048c573f1608194408d7931121595a03f1c18a17"),
    "fp16": ("0.0~git20200514.4dfe081-5", "7d7782b37b74136e0e12593a2a93ccbe7db831f4374cc408e44623d9b708b54e"),
    "ideep": ("0.0~git20250115.9873ffc-2", "de75239f0a6fe5216d4a3d7454f1804df2d1147bd5e50e971cdeb7f48905a686"),
}
_SUBMODULES_FROM_DEBIAN = {
    "cpp-httplib": (
        "cpp-httplib",
        "0.18.7-1+deb13u1",
        "c88f6495da71e778c82c22995b547a92ceb41cc4016f9028df67106a24b9210d",
    ),
    "FXdiv": ("fxdiv", "0.0~git20200417.b408327-4", "7953482badaf4cb34026c3487c257b8e4ab2df061c019bd6fabbbc12ad52c44b"),
    "gloo": ("gloo", "0.0~git20231202.5354032-3", "66d6fadb7b07cfcff08f74ae2acfab504e780d6b7536ee74d2011718cda25030"),
    "psimd": ("psimd", "0.0~git20200517.072586a-2", "32bbce81289866e3419e36cab6541bbddb6d45d3db10a7dcd2598dc9d0c8c6f4"),
    "pthreadpool": (
        "pthreadpool",
        "0.0~git20240616.560c60d-1",
        "4cc3cbd933b28131d2a34edc54f76af9fb41bc490af5eae1a5bd3cd07ea90708",
    ),
    "pybind11": ("pybind11", "2.13.6-2", "e08cb87f4773da97fa7b5f035de8763abc656d87d5773e62f6da0587d1f0ec20"),
    "tensorpipe": (
        "tensorpipe",
        "0.0~git20220513.bb1473a-5",
        "6ed60255dd58b3debc16751f4e8a6b342298135aa736af0d5ff16bd483710899",
    ),
    "tensorpipe/third_party/libnop": (
        "libnop",
        "0.0~git20200728.45dfe0f-5",
        "21ae6863067e76aca989941d932e5c9d55ecd44ce349c72d23be219a66b975be",
    ),
    "tensorpipe/third_party/libuv": (
        "libuv1",
        "1.50.0-2",
        "ec9de6ecf2a780fd2afb3b007947d2cd57c3bb17f3b9e721a66774980d35cd4d",
    ),
}
_PACKAGING_SHA256 = "3290d4e5168b6e44191882213f61ad41c134a912fe11a44364c2e74f81f68af0"
_PACKAGING = Debian("pytorch", "trixie", _PACKAGING_SHA256, version=_DEBIAN["pytorch"][0])
_CPUINFO_VERSION = "0.0~git20250327.39ea79a-1"
_CPUINFO_BINARIES = {
    "libcpuinfo-dev": "ea760e3b1593f6e143ec8fea175ea91698495d0b354d9138ee2c682c1aebcd1d",
    "libcpuinfo0": "e0cc014fe6e6ffb5c9a353ffa5af4c118e0010de419d8454c42256f9d2a52b21",
}
_CUTLASS = PyPI(
    "nvidia-cutlass",
    "3.4.1.0",
    "743c0ef66233c6ffaf348d9509ddb541d5c68f320ae85076bec0c3e047964f15",
    wheel="py3-none-any",
)
_CUDNN_FRONTEND = PyPI(
    "nvidia-cudnn-frontend",
    "1.8.0",
    "e3abf6a1dc03999be12714cbaf719e1d5b5a59d9fd5fa5214bca1022f9edcb7f",
    wheel="cp311-cp311-manylinux_2_27_x86_64",
)
_NVTX = PyPI(
    "nvidia-nvtx-cu12",
    "12.6.77",
    "b90bed3df379fa79afbd21be8e04a0314336b8ae16768b58f2d34cb1d04cd7d2",
    wheel="py3-none-manylinux2014_x86_64.manylinux_2_17_x86_64",
)
_REMEDY = "-o origin=github takes upstream's release archive"
_SUBMODULES = ("onnx", "fmt", "FP16", "pocketfft", "kineto", "gloo", "tensorpipe", "pybind11", "psimd")
_SUBMODULES_OF_A_RELEASE = ("cpuinfo", "protobuf", "sleef", "flatbuffers", "nlohmann")


def is_assembled(variant: Variant) -> bool:
    return variant.version == ASSEMBLED and variant.options["origin"] == "debian"


def has_onednn(variant: Variant) -> bool:
    wish = variant.options.get("onednn", "auto")
    return chosen(variant, "USE_MKLDNN", default=variant.locked if wish == "auto" else wish == "on")


def parts(variant: Variant) -> list[Part]:
    if is_assembled(variant):
        return _assembled(variant)
    tag = f"v{variant.version}"
    if sha256 := _RELEASES.get(variant.version):
        archive = Url(f"{_UPSTREAM}/releases/download/{tag}/pytorch-{tag}.tar.gz", sha256)
        return [Part("pytorch", [archive], upstream=_UPSTREAM)]
    return [Part("pytorch", [Git(_UPSTREAM, tag)])]  # a tag's archive has no submodules


def _assembled(variant: Variant) -> list[Part]:
    def debian(package: str) -> list[Debian]:
        version, sha256 = _DEBIAN[package]
        return [Debian(package, "trixie", sha256, version=version)]

    found = [
        Part("pytorch", debian("pytorch"), upstream=_UPSTREAM, remedy=_REMEDY),
        Part("onnx", debian("onnx"), "third_party/onnx", remedy=_REMEDY),
        Part("fmt", debian("fmtlib"), "third_party/fmt", remedy=_REMEDY),
        Part("fp16", debian("fp16"), "third_party/FP16", remedy=_REMEDY),
        Part("pocketfft", [_PACKAGING], "third_party/pocketfft", "pocketfft", remedy=_REMEDY),
        Part("kineto", [_PACKAGING], "third_party/kineto", "kineto", remedy=_REMEDY),
    ]
    found += [
        Part(package, [Debian(package, "trixie", sha256, version=version)], f"third_party/{folder}", remedy=_REMEDY)
        for folder, (package, version, sha256) in _SUBMODULES_FROM_DEBIAN.items()
    ]
    found += [
        Part(package, [Debian(package, "trixie", sha256, "amd64", version=_CPUINFO_VERSION)], CPUINFO, remedy=_REMEDY)
        for package, sha256 in _CPUINFO_BINARIES.items()
    ]
    if has_onednn(variant):
        found.append(Part("ideep", debian("ideep"), IDEEP, remedy=_REMEDY))
    if variant.cuda:
        found += [
            Part("nvtx", [_NVTX], "third_party/NVTX/c/include", "nvidia/nvtx/include"),
            Part("cutlass", [_CUTLASS], "third_party/cutlass", "cutlass_library/source"),
            Part("cudnn-frontend", [_CUDNN_FRONTEND], "third_party/cudnn_frontend/include", "include"),
        ]
    return found


def require_submodules(context: StepContext) -> None:
    """CMake would name only the first one, a minute later."""
    needed = [*_SUBMODULES, *(() if is_assembled(context.variant) else _SUBMODULES_OF_A_RELEASE)]
    needed += ["ideep"] if has_onednn(context.variant) else []
    needed += ["cutlass"] if context.variant.cuda else []
    folders = [context.source / "third_party" / name for name in needed]
    if not is_assembled(context.variant):  # another release may do without one
        folders = [folder for folder in folders if folder.exists()]
    if missing := [folder.name for folder in folders if not any(folder.glob("*"))]:
        raise KilnError(
            f"PyTorch's source lacks its submodules {', '.join(f'third_party/{name}' for name in missing)}",
            "a tag's archive leaves them empty; take the release's pytorch-vVERSION.tar.gz, or a `git` source",
        )

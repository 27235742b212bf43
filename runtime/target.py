"""The CPU that code is generated for."""

from dataclasses import dataclass
from functools import cache

import llvmlite.binding as llvm


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: frozenset[str]
    fastmath: bool = False

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def has_avx512(self) -> bool:
        return self.features >= {"avx512f", "avx512bw", "avx512dq", "avx512vl"}

    @property
    def has_fma(self) -> bool:
        return "fma" in self.features or not self.is_x86

    @property
    def vector_bytes(self) -> int:
        return 64 if self.has_avx512 else 32 if "avx2" in self.features else 16

    @property
    def vector_registers(self) -> int:
        return 16 if self.is_x86 and not self.has_avx512 else 32

    def machine(self, level: int = 2) -> llvm.TargetMachine:
        # A CPU's name implies features that a hypervisor may have switched off.
        lacking = [name for name, present in _host_features().items() if not present]
        features = [f"-{name}" for name in lacking if self.triple == llvm.get_process_triple()]
        features += [f"+{name}" for name in sorted(self.features)]
        return llvm.Target.from_triple(self.triple).create_target_machine(
            cpu=self.cpu, features=",".join(features), opt=level, reloc="pic", codemodel="small"
        )


@cache
def _host_features() -> dict[str, bool]:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return dict(llvm.get_host_cpu_features())


@cache
def host() -> Target:
    features = frozenset(name for name, present in _host_features().items() if present)
    return Target(llvm.get_process_triple(), llvm.get_host_cpu_name(), features)

"""No accelerator."""

from sourcekiln.accelerators.protocol import Device, Found
from sourcekiln.model.check import Finding
from sourcekiln.model.machine import Machine
from sourcekiln.model.recipe import Build, Variant
from sourcekiln.model.workspace import Workspace


class Cpu(Device):
    name = "CPU"
    can_be_absent = False

    def found_on(self, machine: Machine) -> list[Found]:
        return [Found(self.name)]

    def check_machine(self, variant: Variant, build: Build, machine: Machine) -> list[Finding]:
        return []

    def with_device(self, space: Workspace) -> Workspace:
        return space

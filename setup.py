"""Adds the one file that pyproject.toml cannot place: the start-up hook of dglsamp/compat.py."""

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithHook(build_py):
    """Puts the hook in the wheel, an editable one too, so that uninstalling removes it."""

    def run(self):
        super().run()
        root = self.get_finalized_command("install").install_lib if self.editable_mode else self.build_lib
        self.copy_file("dglsamp/dglsamp.pth", root)


setup(cmdclass={"build_py": BuildWithHook})

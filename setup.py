"""Adds the one file that pyproject.toml cannot place: the start-up hook of dglsamp/compat.py."""

from setuptools import setup
from setuptools.command.build_py import build_py


class BuildWithHook(build_py):
    def run(self):
        super().run()
        if not self.editable_mode:
            self.copy_file("dglsamp/dglsamp.pth", self.build_lib)


setup(cmdclass={"build_py": BuildWithHook})

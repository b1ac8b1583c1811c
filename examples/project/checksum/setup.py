from setuptools import Extension, setup

setup(ext_modules=[Extension("checksum", ["checksum.c"])])

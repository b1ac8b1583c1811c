from Cython.Build import cythonize
from setuptools import Extension, setup

extension = Extension("pygpu.gpuarray", ["pygpu/gpuarray.pyx"], libraries=["gpuarray"])
setup(name="pygpu", packages=["pygpu"], ext_modules=cythonize([extension], language_level=3))

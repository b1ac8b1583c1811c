cmake_minimum_required(VERSION 3.18)
project(libtorch_smoke CXX)

# Only the prefix under test may answer.
find_package(Torch REQUIRED NO_CMAKE_SYSTEM_PATH NO_SYSTEM_ENVIRONMENT_PATH NO_CMAKE_ENVIRONMENT_PATH
             NO_CMAKE_PACKAGE_REGISTRY)

set(CMAKE_CXX_STANDARD 17)
if(Torch_VERSION VERSION_GREATER_EQUAL 2.12)
  set(CMAKE_CXX_STANDARD 20)
endif()

add_executable(libtorch-smoke main.cpp)
target_compile_options(libtorch-smoke PRIVATE -O0)  # the library does the work, and its headers are slow to compile
target_link_options(libtorch-smoke PRIVATE LINKER:--as-needed)  # as on Debian and Ubuntu, where it can drop CUDA
target_link_libraries(libtorch-smoke PRIVATE torch)
install(TARGETS libtorch-smoke DESTINATION .)
if(WITH_PYTHON)
  install(FILES smoke.py upstream_tests.py DESTINATION .)
endif()

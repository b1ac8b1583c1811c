cmake_minimum_required(VERSION 3.18)
project(libgpuarray_smoke C)

# It installs no CMake package. Only the prefix under test may answer.
set(only_there REQUIRED NO_CMAKE_SYSTEM_PATH NO_SYSTEM_ENVIRONMENT_PATH NO_CMAKE_ENVIRONMENT_PATH)
find_path(GPUARRAY_INCLUDE gpuarray/kernel.h ${only_there})
find_library(GPUARRAY_LIBRARY gpuarray ${only_there})

add_executable(libgpuarray-smoke main.c)
target_include_directories(libgpuarray-smoke PRIVATE ${GPUARRAY_INCLUDE})
target_link_libraries(libgpuarray-smoke PRIVATE ${GPUARRAY_LIBRARY} ${CMAKE_DL_LIBS})
install(TARGETS libgpuarray-smoke DESTINATION .)
install(FILES smoke.py DESTINATION .)

cmake_minimum_required(VERSION 3.18)
project(eddl_smoke C CXX)
set(CMAKE_CXX_STANDARD 14)

find_package(Eigen3 REQUIRED NO_MODULE)
# Only the prefix under test may answer.
find_package(EDDL REQUIRED NO_CMAKE_SYSTEM_PATH NO_SYSTEM_ENVIRONMENT_PATH NO_CMAKE_ENVIRONMENT_PATH
             NO_CMAKE_PACKAGE_REGISTRY)
find_package(OpenMP)  # with EDDL's own package, a static library does not bring it along

add_executable(eddl-smoke main.cpp)
target_link_libraries(eddl-smoke PRIVATE EDDL::eddl $<TARGET_NAME_IF_EXISTS:OpenMP::OpenMP_CXX> ${CMAKE_DL_LIBS})
install(TARGETS eddl-smoke DESTINATION .)

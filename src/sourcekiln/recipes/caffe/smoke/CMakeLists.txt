cmake_minimum_required(VERSION 3.16)
project(caffe_smoke C CXX)
set(CMAKE_CXX_STANDARD 17)

# Only the prefix under test may answer.
find_package(Caffe REQUIRED NO_CMAKE_SYSTEM_PATH NO_SYSTEM_ENVIRONMENT_PATH NO_CMAKE_ENVIRONMENT_PATH
             NO_CMAKE_PACKAGE_REGISTRY)

add_executable(caffe-smoke main.cpp)
target_link_libraries(caffe-smoke PRIVATE ${Caffe_LIBRARIES})
install(TARGETS caffe-smoke DESTINATION .)
install(FILES smoke.py DESTINATION .)

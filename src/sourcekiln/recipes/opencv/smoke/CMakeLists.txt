cmake_minimum_required(VERSION 3.16)
project(opencv_smoke CXX)
set(CMAKE_CXX_STANDARD 17)

# Only the prefix under test may answer.
find_package(OpenCV REQUIRED NO_CMAKE_SYSTEM_PATH NO_SYSTEM_ENVIRONMENT_PATH NO_CMAKE_ENVIRONMENT_PATH
             NO_CMAKE_PACKAGE_REGISTRY)

add_executable(opencv-smoke main.cpp codec.cpp cuda.cpp dnn.cpp opencl.cpp video.cpp)
target_link_libraries(opencv-smoke PRIVATE ${OpenCV_LIBS} ${CMAKE_DL_LIBS} $<$<PLATFORM_ID:Windows>:psapi>)
install(TARGETS opencv-smoke DESTINATION .)
install(FILES smoke.py DESTINATION .)

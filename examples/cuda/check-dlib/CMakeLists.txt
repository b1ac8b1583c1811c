cmake_minimum_required(VERSION 3.20)
project(check_dlib CXX)

find_package(dlib REQUIRED)
add_executable(check-dlib main.cpp)
target_link_libraries(check-dlib PRIVATE dlib::dlib)
install(TARGETS check-dlib DESTINATION .)

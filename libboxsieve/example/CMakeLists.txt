cmake_minimum_required(VERSION 3.18)
project(detect LANGUAGES CXX)

find_package(boxsieve REQUIRED)
find_package(OpenCV REQUIRED COMPONENTS dnn imgcodecs imgproc)

add_executable(detect detect.cpp)
target_compile_features(detect PRIVATE cxx_std_17)
target_link_libraries(detect PRIVATE boxsieve::boxsieve ${OpenCV_LIBS})

cmake_minimum_required(VERSION 3.18)
project(tapegate VERSION 0.2.0 LANGUAGES C)

set(TAPEGATE_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined or thread")
option(TAPEGATE_TESTS "Build the unit tests, and compile the fault points in" OFF)
option(TAPEGATE_FUZZ "Build the libFuzzer targets; needs clang" OFF)

include(cmake/flags.cmake)
include(cmake/layers.cmake)

# A layer may use those before it, never those after.
foreach(layer base json config rules scrub store client signin trace normalize tape view spend tree replay bisect notice governance harness console node archive fleet setup recorder proxy gateway toolgate api http session suite cli)
  if(EXISTS ${PROJECT_SOURCE_DIR}/server/${layer}/CMakeLists.txt)
    add_subdirectory(server/${layer})
  endif()
endforeach()

include(cmake/install.cmake)

if(TAPEGATE_TESTS)
  enable_testing()
  add_subdirectory(spec/unit)
endif()
if(TAPEGATE_TESTS OR TAPEGATE_FUZZ)
  add_subdirectory(spec/fuzz)
endif()

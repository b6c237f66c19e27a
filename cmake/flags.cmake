if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_STANDARD_REQUIRED ON)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# A backtrace, a profile or a sanitizer's report needs only line numbers, and tracking variables is a large part of the
# compiler's time. The build type Debug has them.
set(CMAKE_C_FLAGS_RELWITHDEBINFO "-O2 -g1")

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra)
# A newer compiler's new warning must not stop a user's build.
if(TAPEGATE_TESTS OR TAPEGATE_FUZZ OR "$ENV{TAPEGATE_WERROR}")
  add_compile_options(-Werror)
endif()
add_compile_options(-Wshadow -Wstrict-prototypes -Wformat-security -Wvla)
add_compile_options(-fstack-protector-strong -fstack-clash-protection -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=)
add_link_options(LINKER:-z,relro,-z,now,-z,noexecstack,--as-needed)

include(CheckPIESupported)
check_pie_supported()

if(TAPEGATE_SANITIZE)
  add_compile_options(-fsanitize=${TAPEGATE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -O1)
  add_link_options(-fsanitize=${TAPEGATE_SANITIZE})
  # The tests start the program thousands of times. At each start, a position-independent one would relocate 200,000
  # pointers in the sanitizers' tables, and gcc's two shared runtimes would give the leak check 6 MB more to scan.
  if(CMAKE_C_COMPILER_ID STREQUAL GNU AND TAPEGATE_SANITIZE MATCHES address)
    set(CMAKE_C_LINK_PIE_SUPPORTED OFF)
    add_link_options(-no-pie -static-libasan -static-libubsan)
  endif()
elseif(NOT CMAKE_BUILD_TYPE STREQUAL Debug)
  add_compile_options(-U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=2)
  # Recording is mostly small calls across layers, such as a JSON lookup, which only the linker can inline.
  if(NOT DEFINED CMAKE_INTERPROCEDURAL_OPTIMIZATION)
    include(CheckIPOSupported)
    check_ipo_supported(RESULT CMAKE_INTERPROCEDURAL_OPTIMIZATION)
  endif()
endif()

if(TAPEGATE_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()

if(TAPEGATE_TESTS)
  add_compile_definitions(TAPEGATE_FAULTS)
endif()

# A toolchain file that builds for arm64 on Debian for x86-64, against Debian's :arm64 packages.
set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR aarch64)
set(CMAKE_C_COMPILER aarch64-linux-gnu-gcc)
set(ENV{PKG_CONFIG_LIBDIR} /usr/lib/aarch64-linux-gnu/pkgconfig:/usr/share/pkgconfig)
# The build, the installation and ctest run programs that were just built.
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64)

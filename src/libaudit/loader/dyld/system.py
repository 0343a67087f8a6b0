"""What may be taken for granted of macOS, whose own libraries are in the shared cache and not on disk."""

import posixpath
import re

C_LIBRARY = "/usr/lib/libSystem.B.dylib"
_SYSTEM_FOLDERS = ("/usr/lib/", "/System/Library/", "/System/iOSSupport/")
_PROTECTED_FOLDERS = ("/bin/", "/sbin/", "/usr/bin/", "/usr/sbin/", "/usr/libexec/", "/System/")
_WELL_KNOWN = re.compile(
    r"/usr/lib/(swift/)?lib(System(\.B)?|[cm]|dl|info|proc|pthread|util|objc(\.A)?|c\+\+(abi)?(\.1)?|stdc\+\+(\.6)?"
    r"|gcc_s\.1|z(\.1)?|bz2(\.1\.0)?|lzma(\.5)?|compression|iconv(\.2)?|charset(\.1)?|icucore(\.A)?|resolv(\.9)?"
    r"|xml2(\.2)?|xslt(\.1)?|exslt(\.0)?|expat(\.1)?|sqlite3(\.0)?|curl(\.4)?|ffi|edit(\.[23])?|sasl2(\.2)?"
    r"|(n?curses|panel|form)(\.5\.4)?|archive(\.2)?|cups(\.2)?|pcap(\.A)?|pam(\.2)?|blas|cblas|lapack|swift\w+)\.dylib"
    r"|/System/Library/Frameworks/(Accelerate|AppKit|ApplicationServices|Audio(Toolbox|Unit)|AV(Foundation|Kit|FAudio)"
    r"|Carbon|CFNetwork|Cocoa|Contacts|Core[A-Z]\w+|DiskArbitration|EventKit|ForceFeedback|Foundation|GameController"
    r"|GLUT|GSS|ImageIO|IO(Kit|Bluetooth|Surface)|JavaScriptCore|Kerberos|LDAP|LocalAuthentication|Media\w+|Metal\w*"
    r"|Network|Open(AL|CL|GL|Directory)|PCSC|Quartz(Core)?|ScreenCaptureKit|Security|SystemConfiguration|Tcl|Tk"
    r"|UniformTypeIdentifiers|UserNotifications|VideoToolbox|Vision|WebKit)\.framework/.*"
)
# C++ outside namespace std, OpenMP, MPI and Fortran.
_NOT_THE_SYSTEMS = re.compile(
    r"_Z(T[VIST]|GV)?(N[KRO]*)?(?!10__cxxabiv1|9__gnu_cxx)\d|__kmpc_|omp_|GOMP_|P?MPI_|ompi_|_gfortran_"
)


def is_system_path(path: str) -> bool:
    """D13: present whenever a file names it."""
    return posixpath.normpath(path).startswith(_SYSTEM_FOLDERS)


def is_well_known(path: str) -> bool:
    """Present even where it is only a search that arrives at this path."""
    return _WELL_KNOWN.fullmatch(posixpath.normpath(path)) is not None


def is_protected(executable: str) -> bool:
    """D9: under System Integrity Protection."""
    return executable.startswith(_PROTECTED_FOLDERS)


def brings_many_more(name: str) -> bool:
    """A system framework loads dozens of libraries that no file names, such as libobjc."""
    return is_system_path(name) and ".framework/" in name


def is_never_the_systems(symbol: str) -> bool:
    return _NOT_THE_SYSTEMS.match(symbol) is not None


def is_runtime_support(symbol: str) -> bool:
    """What compilers refer to on their own, and nearly every process has."""
    return symbol.startswith(("_Z", "__cxa_", "__gxx_", "_Unwind_", "objc_", "dyld_stub_"))

## @file
#  Include this at the end of the platform's DSC, which must also choose a RimmSmiSourceLib and a
#  RimmMailboxLib.
#
#  SPDX-License-Identifier: BSD-2-Clause-Patent
##

[PcdsFixedAtBuild.X64]
  # Lets SMM read the memory of the OS. The Inspector's accessor restricts its own reads instead.
  gUefiCpuPkgTokenSpaceGuid.PcdCpuSmmRestrictedMemoryAccess|FALSE

[Components.X64]
  # The small footprint makes AES-GCM work a byte at a time.
  CryptoPkg/Library/OpensslLib/OpensslLibFullAccel.inf {
    <BuildOptions>
      GCC:*_*_*_CC_FLAGS = -UOPENSSL_SMALL_FOOTPRINT -fno-lto
  }

  RimmPkg/Inspector.inf {
    <LibraryClasses>
      OpensslLib|CryptoPkg/Library/OpensslLib/OpensslLibFullAccel.inf
      BaseCryptLib|CryptoPkg/Library/BaseCryptLib/SmmCryptLib.inf
      IntrinsicLib|CryptoPkg/Library/IntrinsicLib/IntrinsicLib.inf
      # Many platforms default to a generator that is seeded from a timer.
      RngLib|MdePkg/Library/BaseRngLib/BaseRngLib.inf
  }

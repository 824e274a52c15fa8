## @file
#  Include this in the firmware volume that holds the platform's SMM drivers.
#
#  SPDX-License-Identifier: BSD-2-Clause-Patent
##

INF RimmPkg/Inspector.inf

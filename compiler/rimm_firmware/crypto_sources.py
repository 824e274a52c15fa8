"""Leaves out of the lab's build those sources of EDK2's CryptoPkg that nothing in it calls.

They are half of all that OVMF compiles, and the linker would drop them. What calls what differs
between releases of OpenSSL, so this is done only for the one that `./dev` fetches. If the Inspector
starts to use more of OpenSSL, the link names the symbol whose file must be added here.
"""

import re
from collections.abc import Collection
from pathlib import Path

_RELEASE = "OpenSSL 1.1.1n "
_VERSION_HEADER = "CryptoPkg/Library/OpensslLib/openssl/include/openssl/opensslv.h"

_FOR_INSPECTOR = """
    aes_cbc aes_core aria async async_null bio_lib buffer err hmac lhash md5_dgst stack
    a_bitstr a_int a_object a_octet a_strnid a_type asn1_gen asn1_lib asn_moid asn_mstbl evp_asn1
    tasn_dec tasn_enc tasn_fre tasn_new tasn_typ tasn_utl x_attrib x_bignum v3_utl
    bn_add bn_asm bn_ctx bn_div bn_exp bn_gcd bn_intern bn_kron bn_lib bn_mod bn_mont bn_mul bn_nist
    bn_print bn_rand bn_recp bn_shift bn_sqr bn_sqrt bn_word
    conf_api conf_lib conf_mall conf_mod conf_sap conf_ssl
    cryptlib ctype ex_data init mem mem_dbg mem_sec o_str threads_none
    c_allc c_alld digest e_aes e_aes_cbc_hmac_sha1 e_aes_cbc_hmac_sha256 e_aria e_sm4 evp_cnf
    evp_enc evp_lib m_md5 m_md5_sha1 m_sha1 m_sha3 m_sm3 names p_lib pmeth_lib
    cbc128 ccm128 cfb128 ctr128 gcm128 ofb128 wrap128 xts128 o_names obj_dat obj_lib
    drbg_ctr drbg_lib rand_lib keccak1600 sha1dgst sha256 sha512 sm3 sm4
    ec_asn1 ec_curve ec_cvt ec_key ec_kmeth ec_lib ec_mult ec_oct ecdh_ossl ecdsa_ossl ecdsa_sign
    ecdsa_vrf ecp_mont ecp_nist ecp_oct ecp_smpl
"""
_FOR_TPM = "cryptlib mem_clr sha1dgst sha256 sha512 sm3"


def _openssl_except(needed: str) -> str:
    return rf"\$\(OPENSSL_PATH\)/\S*/(?!({'|'.join(needed.split())})\.c)[^/\s]+\.c"


_WRAPPERS = r"(Bn|Cipher|Hmac|Kdf|Pem|Pk|Rand)/\S+\.c"
_UNUSED = {
    "OpensslLib/OpensslLibFullAccel.inf": _openssl_except(_FOR_INSPECTOR),
    "OpensslLib/OpensslLibCrypto.inf": _openssl_except(_FOR_TPM),
    "BaseCryptLib/BaseCryptLib.inf": _WRAPPERS,
    "BaseCryptLib/PeiCryptLib.inf": _WRAPPERS,
    "BaseCryptLib/SmmCryptLib.inf": rf"{_WRAPPERS}|Hash/\S+\.c",
}


def shortened_libraries(edk2: Path) -> dict[str, str]:
    """Descriptions of libraries, by their paths in `edk2`, that stand in for its own."""
    header = edk2 / _VERSION_HEADER
    if not header.is_file() or _RELEASE not in header.read_text():
        return {}
    paths = {f"CryptoPkg/Library/{name}": unused for name, unused in _UNUSED.items()}
    return {
        path: re.sub(rf"(?m)^[ \t]*({unused})[ \t]*\n", "", (edk2 / path).read_text())
        for path, unused in paths.items()
    }


def link_sources(workspace: Path, edk2: Path, libraries: Collection[str]) -> None:
    """Fill the folders of `libraries` with links to the rest, as EDK2 looks beside a description.

    No link stays where a description is to be written, so the source tree is never changed.
    """
    own = {part for path in map(Path, libraries) for part in (path, *path.parents[:-1])}
    for part in sorted(own):
        if (workspace / part).is_symlink():
            (workspace / part).unlink()
        if (edk2 / part).is_dir():
            (workspace / part).mkdir(exist_ok=True)
            for entry in (edk2 / part).iterdir():
                link = workspace / part / entry.name
                if part / entry.name not in own and not link.is_symlink():
                    link.symlink_to(entry)

"""What a client trusts. An SSLContext does not tell what was loaded into it, so that is noted as it happens."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_PUBLIC_BUNDLES = (os.path.join("certifi", "cacert.pem"), os.path.join("botocore", "cacert.pem"))


class CannotCarry(Exception):
    """The gateway would not make this request as the client would."""


def patch_ssl(ssl: Any) -> None:
    load_chain, load_locations = ssl.SSLContext.load_cert_chain, ssl.SSLContext.load_verify_locations

    def load_cert_chain(self: Any, *args: Any, **options: Any) -> None:
        load_chain(self, *args, **options)
        self._casewatch_private = True

    def load_verify_locations(self: Any, cafile: Any = None, capath: Any = None, cadata: Any = None) -> None:
        load_locations(self, cafile, capath, cadata)
        # Windows loads the system's own certificates as data.
        if _is_own_folder(capath) or (cadata and (sys.platform != "win32" or isinstance(cadata, str))):
            self._casewatch_private = True
        if cafile:
            self._casewatch_files = {*getattr(self, "_casewatch_files", ()), os.path.abspath(os.fsdecode(cafile))}

    ssl.SSLContext.load_cert_chain = load_cert_chain
    ssl.SSLContext.load_verify_locations = load_verify_locations


def _is_own_folder(folder: Any) -> bool:
    import ssl

    usual = ssl.get_default_verify_paths()
    return bool(folder) and folder not in (usual.capath, usual.openssl_capath)


def find_ca_file(context: Any, file: Any = None, folder: Any = None) -> str | None:
    """The client's own CA file, if it has one."""
    import ssl

    files = {os.path.abspath(os.fsdecode(file))} if file else set()
    if context is not None:
        inner = getattr(context, "_ctx", context)  # truststore wraps the real one
        if not context.verify_mode or getattr(inner, "_casewatch_private", False):
            raise CannotCarry
        files.update(getattr(inner, "_casewatch_files", ()))
    files.discard(ssl.get_default_verify_paths().openssl_cafile)
    own = [one for one in files if not one.endswith(_PUBLIC_BUNDLES)]
    if len(own) > 1 or _is_own_folder(folder):
        raise CannotCarry
    return own[0] if own else None

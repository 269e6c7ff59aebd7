"""Checks and prints `session.url` without showing a password.

An error from libpq can quote the host, the port, the user and the database. So an address is refused if libpq would
read part of a password as one of those.
"""

import re

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from godex_py.util.secrets import MASK
from godex_py.util.validation import ConfigError

_SECRET_OPTION = re.compile("password|secret|^scram_")
# As libpq reads a URL: the login ends at the first @, and there is none if a / comes before that.
_URL = re.compile(r"postgres(?:ql)?://(?:(?P<login>[^@/]*)@)?(?P<host_and_database>[^?]*)")
_PASSWORD_OPTION_IN_LOGIN = re.compile(r"[?&](?:ssl)?password=")
_MISPLACED_PASSWORD = re.compile(r"password\s*=|://.*@", re.IGNORECASE)
_PORTS = re.compile(r"[\d,\s]*")
_HOW_TO_WRITE_IT = (
    "expected postgresql://user:password@host:port/database, where within each part @ is written %40, / is %2F, "
    "% is %25, & is %26 and a space is %20; or host=... dbname=... password='...'. "
    "The password can also be left out, and set in PGPASSWORD"
)


def check_address(address: str) -> None:
    """Raise `ConfigError` if libpq cannot read the address, or might show part of its password in an error."""
    if _would_be_misread(address):
        raise ConfigError("session.url", _HOW_TO_WRITE_IT)


def without_passwords(address: str) -> str:
    """The address with its passwords masked, for printing."""
    masks = {name: MASK for name in conninfo_to_dict(address) if _SECRET_OPTION.search(name)}
    return make_conninfo(address, **masks) if masks else address


def _would_be_misread(address: str) -> bool:
    """Whether libpq refuses the address, or would take part of a password for another option."""
    try:
        options = conninfo_to_dict(address)
    except (psycopg.Error, UnicodeError):  # either message would quote the password
        return True
    if url := _URL.match(address):
        if "@" in url["host_and_database"]:  # the login was meant to end here
            return True
        if _PASSWORD_OPTION_IN_LOGIN.search(url["login"] or ""):  # an @ in the query was taken to end a login
            return True
    if not _PORTS.fullmatch(str(options.get("port", ""))):  # part of a password may have been taken for the port
        return True
    quotable = [str(value) for name, value in options.items() if not _SECRET_OPTION.search(name)]
    return any(_MISPLACED_PASSWORD.search(value) for value in quotable)

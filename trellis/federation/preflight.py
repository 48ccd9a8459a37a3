"""Find out whether a site can reach its coordinator, and say how to fix it if not."""

import socket
import ssl
import time
from email.utils import parsedate_to_datetime

import httpx

from fedcore.errors import RunError, StorageError
from trellis.federation.kits import SiteKit

TIMEOUT_SECONDS = 5
PROTOBUF = {"content-type": "application/protobuf"}
# The SuperLink refuses a signature that is 5 s early or 305 s late. This leaves a margin.
MOST_SECONDS_AHEAD = 3
MOST_SECONDS_BEHIND = 240
# OpenSSL's codes for why a certificate was rejected.
OUT_OF_DATE = {9, 10}
OTHER_HOST = {62, 64}


def check_connection(kit: SiteKit) -> None:
    """Check address, certificate and clock with one unsigned request, which is refused."""
    try:
        trust = ssl.create_default_context(cafile=kit.authority)
    except ssl.SSLError:
        raise StorageError(f"{kit.authority} is not a certificate. Copy the kit again.") from None
    sent = time.time()
    try:
        url = f"https://{kit.address}/v1/fleet/get-run"
        answer = httpx.post(url, headers=PROTOBUF, verify=trust, timeout=TIMEOUT_SECONDS)
    except httpx.HTTPError as error:
        raise RunError(_explain(error, kit)) from error
    if answer.is_server_error or "date" not in answer.headers:
        raise RunError(
            f"{kit.address} answers, but not from a SuperLink (HTTP {answer.status_code}). "
            "Ask the operator to start the coordinator again."
        )
    _check_clock(sent, time.time(), parsedate_to_datetime(answer.headers["date"]).timestamp())


def _check_clock(sent: float, received: float, theirs: float) -> None:
    """`theirs` was read between `sent` and `received`, and rounded down to a second."""
    ahead, behind = sent - (theirs + 1), theirs - received
    if ahead > MOST_SECONDS_AHEAD or behind > MOST_SECONDS_BEHIND:
        gap = f"{ahead:,.0f} s ahead of" if ahead > 0 else f"{behind:,.0f} s behind"
        raise RunError(
            f"This machine's clock is {gap} the coordinator's, which would refuse its "
            "signatures. Turn on time synchronisation at both: timedatectl set-ntp true"
        )


def _explain(error: httpx.HTTPError, kit: SiteKit) -> str:
    cause: BaseException | None = error
    while cause and not isinstance(cause, OSError):
        cause = cause.__cause__ or cause.__context__
    match cause:
        case socket.gaierror():
            return (
                f"The name {kit.address.host} is unknown here. Add it to DNS or /etc/hosts, or "
                "ask the operator for a kit with the right address."
            )
        case ssl.SSLCertVerificationError(verify_code=code) if code in OUT_OF_DATE:
            return (
                f"The certificate of {kit.address} is not valid on {time.strftime('%F')}. If that "
                "is not today, set this machine's clock. Otherwise ask the operator to renew it."
            )
        case ssl.SSLCertVerificationError(verify_code=code) if code in OTHER_HOST:
            return (
                f"The coordinator's certificate is not for {kit.address.host}. In kit.json, use "
                "the address that was given to `trellis provision`."
            )
        case ssl.SSLCertVerificationError():
            return (
                f"The certificate of {kit.address} is not from this kit's federation. Ask the "
                "operator for the current kit, and exempt the address from any TLS inspection."
            )
    return (
        f"Cannot reach the coordinator at {kit.address} ({error}). Check the address in kit.json, "
        f"that `trellis coordinator` is running, and that firewalls pass port {kit.address.port}."
    )

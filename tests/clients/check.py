"""Uses the API server of $KUBECONFIG with the official client and with kopf. Fails if either cannot."""

import contextlib
import os
import socket
import ssl
import subprocess
import sys
import time
import urllib.parse
import uuid
from pathlib import Path

from kubernetes import client, config, watch

NAMESPACE = "default"
# Only keeps a failing check from hanging.
TIMEOUT_SECONDS = 120


def new_name():
    return f"python-clients-{uuid.uuid4()}"


@contextlib.contextmanager
def config_map(api, name):
    metadata = client.V1ObjectMeta(name=name, labels={"python-clients": name})
    api.create_namespaced_config_map(NAMESPACE, client.V1ConfigMap(metadata=metadata, data={"question": name}))
    try:
        yield
    finally:
        api.delete_namespaced_config_map(name, NAMESPACE)


def check_official_client(api):
    name = new_name()
    selection = {"namespace": NAMESPACE, "label_selector": f"python-clients={name}"}
    version = api.list_namespaced_config_map(**selection).metadata.resource_version
    with config_map(api, name):
        listed = [item.data for item in api.list_namespaced_config_map(**selection).items]
        assert listed == [{"question": name}], listed
    events = watch.Watch().stream(
        api.list_namespaced_config_map, resource_version=version, timeout_seconds=TIMEOUT_SECONDS, **selection
    )
    with contextlib.closing(events):
        for expected in ["ADDED", "DELETED"]:
            event = next(events)
            assert (event["type"], event["object"].metadata.name) == (expected, name), event


def check_watch_without_a_resource_version(api):
    """The API server answers such a watch only when its cache has heard of etcd's latest write, to whatever kind."""
    with config_map(api, new_name()):
        events = watch.Watch().stream(
            api.list_namespace, field_selector=f"metadata.name={NAMESPACE}", timeout_seconds=TIMEOUT_SECONDS
        )
        with contextlib.closing(events):
            event = next(events)
            assert (event["type"], event["object"].metadata.name) == ("ADDED", NAMESPACE), event


def check_kopf(api, login):
    name = new_name()
    script = Path(__file__).with_name("kopf_operator.py")
    operator = subprocess.Popen(
        [sys.executable, "-m", "kopf", "run", "--standalone", "--namespace", NAMESPACE, script],
        env={**os.environ, "LOGIN": login, "CONFIG_MAP": name},
    )
    deadline = time.monotonic() + TIMEOUT_SECONDS
    try:
        with config_map(api, name):
            while api.read_namespaced_config_map(name, NAMESPACE).data.get("answer") != name.upper():
                assert operator.poll() is None, f"kopf, with the {login} login, exited with {operator.returncode}"
                assert time.monotonic() < deadline, f"kopf, with the {login} login, did not patch {name}"
                time.sleep(0.25)
    finally:
        operator.kill()
        operator.wait()


def check_strict_verification(settings):
    """From Python 3.13 on, both clients verify certificates by RFC 5280. This does so on any Python."""
    context = ssl.create_default_context(cafile=settings.ssl_ca_cert)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    server = urllib.parse.urlsplit(settings.host)
    with socket.create_connection((server.hostname, server.port), TIMEOUT_SECONDS) as connection:
        context.wrap_socket(connection, server_hostname=server.hostname).close()


def main():
    config.load_kube_config()
    api = client.CoreV1Api()
    check_official_client(api)
    check_watch_without_a_resource_version(api)
    check_kopf(api, "built-in")
    check_kopf(api, "client's")
    check_strict_verification(client.Configuration.get_default_copy())


if __name__ == "__main__":
    main()

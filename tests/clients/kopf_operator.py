"""A kopf operator that answers the ConfigMaps which check.py creates for it."""

import os

import kopf

# Without a login handler, kopf uses the official client if that is installed, and otherwise this one.
if os.environ["LOGIN"] == "built-in":
    kopf.on.login()(kopf.login_with_kubeconfig)


@kopf.on.startup()
def leave_no_events(settings, **_):
    settings.posting.enabled = False


@kopf.on.create("v1", "configmaps", labels={"python-clients": os.environ["CONFIG_MAP"]})
def answer(body, patch, **_):
    patch["data"] = {"answer": body["data"]["question"].upper()}

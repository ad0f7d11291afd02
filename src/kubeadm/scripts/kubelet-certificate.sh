#!/bin/bash
# Installs the kubelet's serving certificate where it would otherwise put a self-signed one.
install -D -m 600 -t /var/lib/kubelet/pki /run/nestkube/kubelet/kubelet.{key,crt}
rm -r /run/nestkube/kubelet

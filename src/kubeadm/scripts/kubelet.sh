#!/bin/bash
# Makes kubelet.conf name the certificate that the kubelet rotates, instead of holding one that will expire.
use_rotated_certificate() {
  local rotated=/var/lib/kubelet/pki/kubelet-client-current.pem
  [ ! -e $rotated ] || sed -i -E "s#^( *client-(certificate|key))-data: .*#\1: $rotated#" /etc/kubernetes/kubelet.conf
}

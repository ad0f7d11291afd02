#!/bin/bash
# Makes this node the storage server. It takes the address at which every node knows that, which is slot 0's.
read -r address _ </etc/nestkube/hosts

step "serving the volumes"
if [ -L /var/lib/docker-registry ]; then
  # On a node with a data disk, the registry stays there.
  install -d -o docker-registry -g docker-registry /srv/nestkube/registry
elif [ -d /srv/nestkube/registry ]; then
  rm -rf /var/lib/docker-registry
  mv -T /srv/nestkube/registry /var/lib/docker-registry
fi
# A volume whose data is not on this node gets no file system, and so does not mount. An empty one would pass for the data.
# One that is damaged counts as lost too, and must not keep the others from being served.
/usr/lib/nestkube/guest volumes mount || true
/usr/lib/nestkube/serve-storage
mkdir -p /etc/systemd/system/nestkube-network.service.d
printf '[Service]\nExecStartPost=/usr/bin/ip address replace %s/32 dev eth0\n' "$address" \
  >/etc/systemd/system/nestkube-network.service.d/storage.conf
ip address replace "$address/32" dev eth0
busybox arping -q -U -c 2 -I eth0 "$address" || true
systemctl start --no-block nestkube-volumes

step "labelling the volumes that have no data"
/usr/lib/nestkube/guest volumes label-lost

step "replacing the pods that use volumes"
/usr/lib/nestkube/guest volumes replace-pods

#!/bin/bash
# Removes from etcd the member of the node that /etc/nestkube/members names after this one.
step "removing a member from etcd"
/usr/lib/nestkube/guest etcd remove-member

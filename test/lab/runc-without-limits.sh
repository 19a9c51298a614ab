#!/bin/sh
# runc for a node whose cgroup v2 has no controllers, because the lab's machine has them all on v1. runc would refuse to
# start a container whose limits it cannot set. The container still gets its scope and its cgroup.
set -e
previous=
for argument; do
  if [ "$previous" = --bundle ]; then
    jq '.linux.resources |= {devices}' "$argument/config.json" >"$argument/config.new"
    mv "$argument/config.new" "$argument/config.json"
  fi
  previous=$argument
done
PATH=/usr/sbin:/usr/bin exec runc "$@"

version: "0.1"
log: {level: warn, accesslog: {disabled: true}}
http: {addr: ":10241", relativeurls: true}
storage:
  filesystem: {rootdirectory: /var/lib/docker-registry}
  delete: {enabled: true}

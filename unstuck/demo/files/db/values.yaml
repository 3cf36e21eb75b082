image: db:1
size: 1Gi

# docs/deployment.md explains how to apply and upgrade these. Every setting comes from a Secret
# named orderclock, which you create.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - migrate.yaml
  - api.yaml
  - worker.yaml
labels:
  - pairs:
      app.kubernetes.io/name: orderclock
    includeSelectors: true
images:
  # No image is published: build the Dockerfile, push it, and name it here.
  - name: orderclock
    newName: registry.example.com/orderclock
    newTag: 0.3.0

# Makes an overlay's `namespace` apply to the annotation by which the commands find the operator.
namespace:
  - kind: CustomResourceDefinition
    path: metadata/annotations/nestkube.dev\/system-namespace

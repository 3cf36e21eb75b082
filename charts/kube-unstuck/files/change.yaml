# `make generate` writes this file from unstuck/history/record.py. Do not edit it.
type: object
properties:
  spec:
    type: object
    properties:
      type: {type: string}
      object:
        type: object
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          name: {type: string}
      requestedAt: {type: string}
      requester: {type: string}
      manager: {type: string}
      changes:
        type: array
        items: {type: string}
      accepted:
        type: array
        items: {type: string}
      summary: {type: string}
  status:
    type: object
    properties:
      phase: {type: string}
      step: {type: string}
      position: {type: integer}
      message: {type: string}
      endedAt: {type: string}
      replicas:
        type: array
        items:
          type: object
          properties:
            name: {type: string}
            phase: {type: string}
            copiedBytes: {type: integer}
            totalBytes: {type: integer}
            downSeconds: {type: number}
            estimateSeconds: {type: number}
      volumesLeft:
        type: array
        items:
          type: object
          properties:
            name: {type: string}
            claim: {type: string}
      uid: {type: string}
      lastWrite: {type: string}
      conditions:
        type: array
        items:
          type: object
          properties:
            type: {type: string}
            status: {type: string}
            reason: {type: string}
            message: {type: string}
            lastTransitionTime: {type: string}

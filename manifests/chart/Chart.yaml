apiVersion: v2
name: gpudirect
description: Wires GPU pods for GKE's GPUDirect machines with one annotation
type: application
version: 0.1.0
appVersion: v0.1.0
# The webhook configuration's matchConditions are stable from 1.30.
kubeVersion: ">= 1.30.0-0"

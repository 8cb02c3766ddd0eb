"""Networks: building them in torch, and converting them for OpenVINO."""

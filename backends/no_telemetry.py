"""Imported before OpenVINO, which reports its own import wherever its telemetry package is installed."""

import sys

sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

"""A client for the Tumble physics server."""
from .client import Client, Pending
from .ensemble import Ensemble, EnsembleState
from .errors import BatchRefused, Disconnected, Kicked, ProtocolError, Refused, Timeout, TumbleError, WorldDestroyed
from .lockstep import Lockstep
from .mirror import Mirror
from .values import ExactState, State

__all__ = ["BatchRefused", "Client", "Disconnected", "Ensemble", "EnsembleState", "ExactState", "Kicked", "Lockstep",
           "Mirror", "Pending", "ProtocolError", "Refused", "State", "Timeout", "TumbleError", "WorldDestroyed"]

"""A client for the Tumble physics server."""
from .client import Client
from .errors import BatchRefused, Disconnected, Kicked, ProtocolError, Refused, Timeout, TumbleError, WorldDestroyed
from .lockstep import Lockstep
from .mirror import Mirror
from .values import ExactState, State

__all__ = ["BatchRefused", "Client", "Disconnected", "ExactState", "Kicked", "Lockstep", "Mirror", "ProtocolError",
           "Refused", "State", "Timeout", "TumbleError", "WorldDestroyed"]

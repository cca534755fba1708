"""The loops that a worker adds to be a delay server."""

from app.integrations.brokers.registry import make_topics
from app.integrations.delay_server.intake import Intake
from app.integrations.delay_server.publisher import Publisher
from app.kit.loops import Loop
from app.service import Service


def delay_server_loops(service: Service) -> list[Loop]:
    """The intake and the publisher each have connections of their own, and close them."""
    settings = service.settings
    if (name := settings.delay_server) is None:
        return []
    incoming, outgoing = make_topics(name, settings), make_topics(name, settings)
    [topic] = (each for each in service.receivers if each.is_topic)
    service.dispatcher.send_to(topic, Publisher(outgoing))
    return [Intake(incoming, service.creator, service.tokens)]

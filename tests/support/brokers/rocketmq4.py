"""A throwaway RocketMQ 4.9.7 that demands a login, in one JVM, from its Maven jars."""

import os

from tests.support.brokers.rocketmq import refuse_unless_offline
from tests.support.jvm import java
from tests.support.servers import ROOT, Child, free_port

_OPENED = ("java.nio", "sun.nio.ch", "jdk.internal.ref")
_ACCOUNTS = """
accounts:
  - {accessKey: the-shop, secretKey: s3cret-word, defaultTopicPerm: PUB|SUB, defaultGroupPerm: SUB}
"""
_TOPICS = """{"topicConfigTable": {"orderclock-timers":
    {"topicName": "orderclock-timers", "readQueueNums": 4, "writeQueueNums": 4, "perm": 6}}}"""


class RocketMQ4(Child):
    def __init__(self, directory):
        super().__init__(directory / "rocketmq4.log")
        self._directory, port = directory, free_port()
        self.url = f"rocketmq4://the-shop:s3cret-word@127.0.0.1:{port}"
        broker = {
            "namesrvAddr": f"127.0.0.1:{port}",
            "brokerIP1": "127.0.0.1",
            "listenPort": free_port(),
            "aclEnable": "true",
            "autoCreateTopicEnable": "false",
            "brokerFastFailureEnable": "false",
            "mappedFileSizeCommitLog": 32 * 1024 * 1024,
            "maxHashSlotNum": 10_000,
            "maxIndexNum": 400_000,
        }
        files = {
            "name-server.conf": f"listenPort={port}",
            "broker.conf": "".join(f"{name}={value}\n" for name, value in broker.items()),
            "conf/plain_acl.yml": _ACCOUNTS,
            "conf/logback_namesrv.xml": "<configuration/>",
            "conf/logback_broker.xml": "<configuration/>",
            "store/config/topics.json": _TOPICS,
        }
        for name, text in files.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_text(text)

    def __enter__(self):
        refuse_unless_offline()
        words = [f"--add-opens=java.base/{each}=ALL-UNNAMED" for each in _OPENED]
        words += [f"-Duser.home={self._directory}", "-Dtls.server.mode=disabled"]
        command = java("rocketmq4", *words, ROOT / "tests/jvm/rocketmq4/Together.java")
        environment = {**os.environ, "ROCKETMQ_HOME": str(self._directory)}
        self._spawn(command, cwd=self._directory, env=environment)
        self._wait_until(lambda: self.output.count("boot success") == 2)
        return self

    def __exit__(self, *_):
        self.kill()

"""The logging that petreloss.conf asks for. If it asks for none, the program's own applies."""

import logging
import os

from petrel_client.common.config import Section
from petrel_client.common.exception import InvalidConfigError

_FORMAT = "%(asctime)s %(levelname)s [%(processName)s] [%(threadName)s] - %(message)s [%(name)s]"
_handlers: list[logging.Handler] = []


def configure(settings: Section) -> None:
    if "console_log_level" not in settings and "log_file_path" not in settings:
        return
    handlers: list[logging.Handler] = [logging.StreamHandler()]
    handlers[0].setLevel(settings.get_log_level("console_log_level"))
    if "log_file_path" in settings:
        handlers.append(_file_handler(settings))
    logger = logging.getLogger("petrel_client")
    for earlier in _handlers:
        logger.removeHandler(earlier)
        earlier.close()
    _handlers[:] = handlers
    for handler in handlers:
        handler.setFormatter(logging.Formatter(_FORMAT))
        logger.addHandler(handler)
    logger.setLevel(min(handler.level for handler in handlers))
    logger.propagate = False


def _file_handler(settings: Section) -> logging.Handler:
    from logging.handlers import RotatingFileHandler

    folder = os.path.expanduser(settings["log_file_path"])
    task = os.environ.get("SLURM_PROCID", "")
    name = (
        f"slurm_procid_{task}" if task.isdecimal() else f"{os.uname().nodename}_pid_{os.getpid()}"
    )
    try:
        os.makedirs(folder, exist_ok=True)
        handler = RotatingFileHandler(
            f"{folder}/{name}.log",
            maxBytes=settings.get_int("file_log_max_bytes"),
            backupCount=settings.get_int("file_log_backup_count"),
            encoding="utf-8",
        )
    except OSError as error:
        problem = f"cannot write to log_file_path {folder}: {error.strerror}"
        raise InvalidConfigError(f"{settings.where} {problem}") from None
    handler.setLevel(settings.get_log_level("file_log_level"))
    return handler

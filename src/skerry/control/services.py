"""The parts that outlive any job, wired together once."""

import getpass
from collections.abc import Callable
from pathlib import Path

from skerry.control.accounts import Accounts
from skerry.control.audit import Audit
from skerry.control.catalogue import Catalogue
from skerry.control.database import Database
from skerry.control.driver import Driver
from skerry.control.fleet import Fleet
from skerry.control.ledger import Ledger
from skerry.control.logs import Logs
from skerry.control.loop import Loop
from skerry.control.outputs import Outputs
from skerry.control.secrets import Vault
from skerry.model.accounts import DEFAULT_TENANT, Caller, Role
from skerry.model.settings import ServerSettings


class Services:
    def __init__(
        self,
        home: Path,
        database: Database,
        settings: ServerSettings,
        on_cluster_change: Callable[[Driver], None],
        is_team: bool = False,
    ) -> None:
        self.settings = settings
        self.database = database
        self.owner = Caller(DEFAULT_TENANT, getpass.getuser(), Role.ADMIN)
        self.accounts = Accounts(database, None if is_team else self.owner)
        self.audit = Audit(database)
        self.loop = Loop()
        self.ledger = Ledger(database)
        self.vault = Vault(home / "secrets.key")
        self.catalogue = Catalogue(database, home / "artifacts", settings.store)
        self.fleet = Fleet(database, home / "sites", on_cluster_change, is_team)
        self.logs = Logs(home / "logs", database, self.fleet, self.vault, settings.log_limit)
        self.outputs = Outputs(
            database, self.catalogue, self.fleet, self.ledger.installation, settings.collect_limit
        )

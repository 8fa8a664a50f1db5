"""The whole application: the API, with the pages added."""

from datetime import timedelta

from fastapi import FastAPI

from opboard_server.app import create_api
from opboard_server.database import Database
from opboard_server.runs.lifecycle import ABANDONED_AFTER


def create_app(database_url: str, *, public: bool = False, abandon_after: timedelta = ABANDONED_AFTER) -> FastAPI:
    return create_api(Database(database_url), public=public, abandon_after=abandon_after)

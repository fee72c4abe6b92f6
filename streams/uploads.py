"""File uploads."""

from fastapi import APIRouter

from herdstream.streams.ingest import Ingest


def upload_routes(ingest: Ingest) -> APIRouter:
    return APIRouter()

"""Modes: psycopg2 and asyncpg, the driver under the ORM. Each read has its own session."""

import asyncio
import sys

from sqlalchemy import Column, Integer, Numeric, Text, create_engine
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session, declarative_base


class Product(declarative_base()):
    __tablename__ = "products"
    id = Column(Integer, primary_key=True)
    name = Column(Text)
    price = Column(Numeric)

    def __str__(self) -> str:
        return f"{self.id}|{self.name}|{self.price}"


def print_products(ids: list[int]) -> None:
    engine = create_engine("postgresql+psycopg2://")
    for product_id in ids:
        with Session(engine) as session:
            print(session.get(Product, product_id) or "none")
    engine.dispose()


async def print_products_async(ids: list[int]) -> None:
    engine = create_async_engine("postgresql+asyncpg://")
    for product_id in ids:
        async with AsyncSession(engine) as session:
            print(await session.get(Product, product_id) or "none")
    await engine.dispose()


if sys.argv[1] == "asyncpg":
    asyncio.run(print_products_async(list(map(int, sys.argv[2:]))))
else:
    print_products(list(map(int, sys.argv[2:])))

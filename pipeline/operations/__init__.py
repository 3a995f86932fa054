"""Operations that involve both networks and generating sequences: conversion, perfection and information measures."""
